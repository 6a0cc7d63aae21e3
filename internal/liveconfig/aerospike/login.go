package aerospike

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/crypto/blowfish" //nolint:staticcheck // bcrypt is built on it, and package bcrypt takes no salt
)

const (
	adminHeaderSize = 16
	loginCommand    = 20
	userField       = 0
	credentialField = 3

	resultOK                   = 0
	resultSecurityNotSupported = 51
	resultSecurityNotEnabled   = 52

	// Every Aerospike client hashes passwords with this one salt and cost.
	passwordSalt = "7EqJtq98hPqEX7fNZaFWoO"
	passwordCost = 10
)

// login authenticates the connection as a user whom the server itself knows.
func (c *conn) login(ctx context.Context, user, credential string) error {
	body := make([]byte, adminHeaderSize)
	body[2], body[3] = loginCommand, 2
	body = appendField(appendField(body, userField, user), credentialField, credential)
	reply, err := c.roundTrip(ctx, adminFrame, body)
	if err != nil {
		return err
	}
	if len(reply) < adminHeaderSize {
		return errors.New("the answer to the login is too short")
	}
	switch result := reply[1]; result {
	case resultOK, resultSecurityNotSupported, resultSecurityNotEnabled:
		return nil
	default:
		return fmt.Errorf("the server refused the login of %q with code %d", user, result)
	}
}

func appendField(body []byte, id byte, data string) []byte {
	body = binary.BigEndian.AppendUint32(body, uint32(len(data)+1))
	return append(append(body, id), data...)
}

// hashPassword is bcrypt with a fixed salt.
func hashPassword(password string) (string, error) {
	encoding := base64.NewEncoding("./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789").WithPadding(base64.NoPadding)
	salt, err := encoding.DecodeString(passwordSalt)
	if err != nil {
		return "", err
	}
	secret := append([]byte(password), 0)
	cipher, err := blowfish.NewSaltedCipher(secret, salt)
	if err != nil {
		return "", err
	}
	for range 1 << passwordCost {
		blowfish.ExpandKey(secret, cipher)
		blowfish.ExpandKey(salt, cipher)
	}
	text := []byte("OrpheanBeholderScryDoubt")
	for range 64 {
		for i := 0; i < len(text); i += blowfish.BlockSize {
			cipher.Encrypt(text[i:], text[i:])
		}
	}
	return fmt.Sprintf("$2a$%d$%s%s", passwordCost, passwordSalt, encoding.EncodeToString(text[:23])), nil
}
